from benchmarks.scoreboard.page import with_section


def test_a_section_replaces_its_own_and_keeps_the_others_in_order():
    page, titles = "# Title\n\nOpening.\n\n## A\n\nold\n\n## C\n\n| kept |\n", ["A", "B", "C"]
    page = with_section(with_section(page, "B", ["b"], titles), "A", ["new", "lines"], titles)
    assert page == "# Title\n\nOpening.\n\n## A\n\nnew\nlines\n\n## B\n\nb\n\n## C\n\n| kept |\n"
