"""What every meta-learned task shares: set encoder, transitions, ELBO, episodes and trainer."""
