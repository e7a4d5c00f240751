"""Passes over what each row has beside its values: `labels` and `weights`."""
