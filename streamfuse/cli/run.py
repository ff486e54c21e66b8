from streamfuse.cli.config import Config, settings_from


def run(config: Config) -> None:
    """Fuse the detectors' topics into one, until stopped."""
    settings = settings_from(config)

    from streamfuse.service import process

    process.run(settings, config)
