"""The chase that Tag and LaserTag share: a robot tries to tag an opponent that runs from it."""
