def main() -> None:
    try:
        from moorage.cli import main as cli  # here, so that Ctrl-C during the imports prints no traceback
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    cli.main()


if __name__ == "__main__":
    main()
