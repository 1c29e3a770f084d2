"""`haizea completion`."""

import click

from haizea_rm.cli.command import command


@command("completion", 'eval "$(haizea completion bash)"', "haizea completion fish | source")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion(shell: str) -> None:
    """Print a shell's completion script."""
    from click.shell_completion import shell_complete

    haizea = click.get_current_context().find_root().command
    shell_complete(haizea, {}, "haizea", "_HAIZEA_COMPLETE", f"{shell}_source")
