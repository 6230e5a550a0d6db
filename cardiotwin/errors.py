"""The one exception that means "the input is wrong", as opposed to "the program is wrong"."""


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the remedy; the command line exits 2 with it."""
