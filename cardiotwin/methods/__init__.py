"""The methods: a patient in, a twin out."""
