import pytest
from test_docs import example


@pytest.mark.parametrize(("page", "kind"), [("long-term.md", "long_term"), ("impact.md", "impact")])
def test_the_python_examples(page, kind):
    names = {}
    exec(example(page, "python"), names)
    assert names["result"].kind == kind
