"""One module per screen, each with `show(case)`. `app.SCREENS` lists them."""
