from collections.abc import Sequence

from masked_rnn import run_command

from . import load_project


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(str(__package__), load_project, argv)


if __name__ == "__main__":
    raise SystemExit(main())
