class Refusal(Exception):
    """Input that can't be analysed. The text is for the user: one sentence with the cause and what to do.

    It is logged and stored, so it holds no patient name or ID.
    """
