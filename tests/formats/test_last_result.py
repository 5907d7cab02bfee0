from nodeagent.formats.last_result import LastResult


def test_it_calls_again_only_for_other_arguments():
    calls = []
    total = LastResult(lambda numbers: calls.append(numbers) or sum(numbers))
    assert [total(numbers) for numbers in ([1, 2], [1, 2], [4], [1, 2])] == [3, 3, 4, 3]
    assert calls == [[1, 2], [4], [1, 2]]
