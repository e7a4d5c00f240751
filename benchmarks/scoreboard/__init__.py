"""The sections of docs/benchmarks.md. Each is measured in a process of its own.

sections       their list, and the comparisons with the peers
search         our grid search against scikit-learn's
cores          what more cores buy, measured and projected
large_svc      SVC on sets too large for the peers, against an earlier release
sweep          each model along each axis of the data, against scikit-learn
corners        many classes, text labels and very wide rows
shapes         odd shapes and single rows, against scikit-learn
busy           beside busy processes, and on too many threads
ourselves      float64 against float32, and ten times the rows
special_paths  what each route that a threshold switches on gains
page           putting a section, or a row, into the page
chart          the README's chart
"""
