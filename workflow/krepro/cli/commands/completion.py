"""`krepro completion`: print the script that makes a shell complete krepro's commands."""

from argparse import Namespace

from krepro.cli.menu import Menu


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "completion",
        run,
        "print a script for a shell's Tab key",
        example="bash >> ~/.bashrc",
        json=False,
    )
    parser.add_argument(
        "shell", choices=("bash", "zsh", "fish"), help="the shell; in zsh, load it after compinit"
    )


def run(arguments: Namespace) -> int:
    import argcomplete

    print(argcomplete.shellcode(["krepro"], shell=arguments.shell))
    return 0
