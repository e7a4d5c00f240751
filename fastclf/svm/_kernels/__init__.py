"""The compiled parts of the kernel machines. `fastclf.svm` maps the files."""
