POWER = 2  # the helper
UNUSED = 0
