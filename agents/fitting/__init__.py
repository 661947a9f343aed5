"""How far a model fitted to a log can be trusted: the report of `pomdp-gym fit`."""
