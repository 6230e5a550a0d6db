"""The cardiac meta-model: encoder, wavefront clock, closed-form step, dynamics and decoder."""
