"""Install the compilers on this machine, verify them, and send work to them."""
