"""CarFlag: ask the way before driving to heaven."""
