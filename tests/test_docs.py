"""Runs the examples of the README and the guides, a page at a time, in one scratch folder each.

A block after `<!-- test -->` is run, and one after `<!-- file: NAME -->` is saved under that name.
"""

import re
from pathlib import Path

import pytest
import warm
from interchange import stylegan2_by_hand, test_autoencoder_files, test_stylegan2_files

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^<!-- (test|file: \S+) -->\n+```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ALSO_ON_CURRENT_TENSORFLOW = ("subclassing.md", "using-a-model.md")
WITH_PRETRAINED_NETWORKS = ("README.md", "photographs.md", "tokenizers.md", "from-diffusers.md")
# Pages whose first commands train for long on the reader's own pictures, with a file that the last one writes.
CUT_SHORT = {
    "README.md": "pictures/grid.png",
    "from-diffusers.md": "tuned_vae/diffusion_pytorch_model.safetensors",
    "from-stylegan2-ada.md": "exported/G_ema.safetensors",
}


def marks_of(page):
    if page.name in ("migrating.md", "own-estimator.md"):
        return [pytest.mark.estimator]
    return [pytest.mark.both_versions] if page.name in ALSO_ON_CURRENT_TENSORFLOW else []


def first_commands(page):
    return re.search(r"```sh\n(tpugan-.*?)```", page.read_text(), re.DOTALL)[1]


def examples(page):
    """Each block's action, language and code."""
    blocks = BLOCK.findall(page.read_text())
    if page.name in CUT_SHORT:
        short = re.sub(r"--data=~/photos( --minutes=30)?", "--data=photos --steps=2", first_commands(page))
        short = short.replace("tpugan-eval ", "tpugan-eval --count=8 ")
        script = f"tpugan-data --data=toy_faces:40 --dump=photos\n{short}test -f {CUT_SHORT[page.name]}"
        blocks.append(("test", "sh", script))
    return blocks


def write_published_models(folder):
    """Tiny ones under the names that the guides import. A local path comes before a name on the hub."""
    test_autoencoder_files.saved(folder / "stabilityai" / "sd-vae-ft-mse", "kl")
    (folder / "ffhq-res256.pkl").write_bytes(stylegan2_by_hand.pytorch_file(test_stylegan2_files.PLAIN))


def run_examples(page, folder, request):
    if page.name in WITH_PRETRAINED_NETWORKS:
        request.getfixturevalue("model_hub")
    if "tpugan-import" in page.read_text():
        write_published_models(folder)
    for action, language, code in examples(page):
        if action == "test":
            {"python": warm.run_python, "sh": warm.run_shell}[language](code, folder)
        else:
            (folder / action.removeprefix("file: ")).write_text(code)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=marks_of(page)) for page in PAGES if examples(page)]
)
def test_examples_run(page, tmp_path, request):
    run_examples(page, tmp_path, request)


def test_the_page_on_published_models_opens_with_commands_that_are_run():
    docs = ROOT / "docs"
    assert first_commands(docs / "published-models.md") == first_commands(docs / "from-diffusers.md")


def test_every_marked_example_is_found():
    texts = [page.read_text() for page in PAGES]
    marked = [len(re.findall(r"^\s*<!--\s*(?:test|file)\b", text, re.MULTILINE)) for text in texts]
    assert sum(marked) > 0
    assert [len(BLOCK.findall(text)) for text in texts] == marked


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for link in (link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], link


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_subclassing_guide_s_file_is_short():
    files = {
        action: code for action, _, code in BLOCK.findall((ROOT / "docs" / "subclassing.md").read_text())
    }
    assert len(files["file: my_gan.py"].splitlines()) <= 30
