import subprocess
import sys
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewcap import SceneGraph, parse
from fewcap.languages.english.concepts import to_concepts
from fewcap.languages.english.parser.parser import WEIGHTS
from fewcap.languages.graph import Kind

SCRIPT = Path(__file__).parents[2] / "scripts" / "sentence_parser" / "train.py"


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("a brown dog on a sofa", {("dog", "brown"), ("dog", "on", "sofa")}),
        ("A dog chases a cat.", {("dog", "chase", "cat")}),
        ("A CAT CHASES A DOG", {("cat", "chase", "dog")}),
        ("the bench is in front of a tall tree", {("bench", "in front of", "tree"), ("tree", "tall")}),
        ("two black and white cows", {("cows", "2"), ("cows", "black"), ("cows", "white")}),
        (
            "a man rides a horse while a girl holds a kite",
            {("man", "ride", "horse"), ("girl", "hold", "kite")},
        ),
        ("A boy sits on a wall. The sky is blue.", {("boy", "sit on", "wall"), ("sky", "blue")}),
        ("a wug is glorping a blicket", {("wug", "glorp", "blicket")}),
        ("a rusty astrolabe under a quonset", {("astrolabe", "rusty"), ("astrolabe", "under", "quonset")}),
    ],
)
def test_graphs(text, facts):
    (graph,) = parse([text])
    assert {*graph.attributes, *graph.relations} == facts


@pytest.mark.parametrize(
    "form", ["a {} with a {}", "a broken {} next to a {} on a table", "The {} is behind a small {}."]
)
def test_a_specialists_nouns_are_mostly_found(form):
    pairs = list(permutations("chalice amphora reliquary culvert viaduct aileron fibula silo stamen femur".split(), 2))
    graphs = parse([form.format(*pair) for pair in pairs])
    assert sum(set(pair) <= set(graph.objects) for pair, graph in zip(pairs, graphs, strict=True)) > 0.75 * len(pairs)


@pytest.mark.parametrize(
    ("form", "verb"),
    [
        ("a {} chases a frog", "chase"),
        ("The {} is chasing a frog.", "chase"),
        ("{} catching a frog", "catch"),
        ("two {}s carry a frog", "carry"),
        ("a dog barks while a {} eats a frog", "eat"),
    ],
)
def test_an_unseen_noun_is_the_subject_of_a_known_verb(form, verb):
    nouns = "heron stoat marmot egret weasel gecko plover curlew dingo mason raccoon sturgeon".split()
    for noun, graph in zip(nouns, parse([form.format(noun) for noun in nouns]), strict=True):
        assert (noun + "s" * ("{}s" in form), verb, "frog") in graph.relations


def test_no_words_give_an_empty_graph():
    assert parse(["", " ... ", ","]) == [SceneGraph()] * 3


WORDS = st.lists(st.sampled_from("a dog red on two holding man's , . and is hat".split()), max_size=90).map(" ".join)


@given(st.lists(st.text() | WORDS, max_size=4))
def test_any_text_gives_a_sound_graph_whatever_its_batch(texts):
    graphs = parse(texts)
    assert graphs == [parse([text])[0] for text in texts]
    for graph in graphs:
        ends = {owner for owner, _ in graph.attributes} | {name for r in graph.relations for name in r[::2]}
        assert ends <= set(graph.objects)
        assert all(to_concepts(graph).nodes)


def test_concepts_are_base_words_with_the_papers_edges():
    scene = SceneGraph(("dogs", "tennis balls"), (("dogs", "running"),), (("dogs", "play with", "tennis balls"),))
    graph = to_concepts(scene)
    kinds = {"dog": 0, "ball": 0, "tennis": Kind.ATTRIBUTE, "run": Kind.ATTRIBUTE, "play": Kind.RELATION}
    assert graph.nodes == kinds
    assert graph.edges == {("tennis", "ball"), ("run", "dog"), ("dog", "play"), ("play", "ball")}


def test_the_weights_are_under_ten_megabytes():
    assert 0 < sum(file.stat().st_size for file in WEIGHTS.iterdir()) < 10e6


def test_f1_on_factuals_dev_set(shared):
    command = [sys.executable, SCRIPT, shared / "factual", "--score", "dev"]
    assert float(subprocess.check_output(command, text=True).split()[-1]) > 88
