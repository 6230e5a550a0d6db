"""The experiments of Jiang et al. (2023) and Fotiadis et al. (2023). The clinical path never imports them."""
