"""The command, with a rollup that stores its changes at any position. The fault run must catch it."""

from disthealth_cli.main import main
from disthealth_core.bus.log import store
from disthealth_rollup import changes


async def append_anywhere(bus, _stream, _position, messages):
    for message in messages:
        await store(bus, *message)
    return True


if __name__ == "__main__":
    changes.append_all_at = append_anywhere
    main()
