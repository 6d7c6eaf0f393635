import sys

INTERRUPTED = 130


def start() -> None:
    try:
        from gatepost.cli.entry import main  # which takes long enough for a Ctrl-C to land in it

        main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    start()
