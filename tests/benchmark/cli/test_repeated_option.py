def test_single_value_option_rejects_a_second_value(run_cli, toy_dataset):
    process = run_cli("export", toy_dataset, "blind", "--condition", "pen:1", "--condition", "pen:2")
    assert process.exit_code == 2
    assert "given twice" in process.stderr
