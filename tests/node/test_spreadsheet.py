from pleura.node.spreadsheet import as_text


def test_a_cell_that_a_spreadsheet_would_run_or_alter_is_marked_as_text():
    marked = ["=1+1", "+1", "-1", "@A1", "\t=1", "'", "007", "1234567890123456", "1E5", "1.10", "3-4", "1/2/24", "MAR1"]
    marked += [
        "1.",
        "1,234,567",
        "1 1/2",
        "(5)",
        "$5",
        "5%",
        "5-",
        "5 PM",
        "March 5",
        "Jan 5, 2024",
        "2024-01-31T10:00",
    ]
    assert [as_text(cell) for cell in marked] == [f"'{cell}" for cell in marked]
    plain = ["", "Doe^Jane", "A100", "4711", "20240131", "1.2.840.10008", "Mary", "1.0 B30f", "Marchetti", "5 mm"]
    assert [as_text(cell) for cell in plain] == plain
    assert as_text("a;=1+1;b") == "a;'=1+1;b"
