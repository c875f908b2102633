"""The public calls. Each command of `poise` is one of them."""
