"""Virtual patients that show the product: a few paced beats, and a clinical study."""
