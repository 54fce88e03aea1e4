"""What the results of `check_gibbs` and `calibrate` share."""


class Verdict:
    """It is true if nothing is wrong."""

    wrong: list[str]

    @property
    def passed(self) -> bool:
        return not self.wrong

    def __bool__(self) -> bool:
        return self.passed
