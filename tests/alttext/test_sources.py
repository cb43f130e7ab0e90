import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pages import extracted, uses

MISSING, EMPTY, COMPUTED, HIDDEN, UNREAD = "<missing> <empty> <computed> <hidden> <unread>".split()


@pytest.fixture
def found(capsys):
    """Each image's line, address, alt text or status, and caption if it has one."""

    def read(text, ending):
        images = []
        for use in uses(text, ending):
            alt = use["description"] or f"<{use['alt_status']}>"
            images.append((use["line"], use["address"], alt, *filter(None, [use["caption"]])))
        unread = re.findall(r":(\d+): not read as an image", capsys.readouterr().err)
        return sorted([*images, *((int(line), "", UNREAD) for line in unread)])

    return read


RST = """\
Title
=====

.. image:: a.png
   :width: 50%
   :alt: A loom with
      a blue warp

.. tab-set::

   .. tab-item:: One
      :sync: one

      .. figure:: b.*

         The :term:`shuttle <tool>`, *old*.

         A legend.

.. note::
   .. image:: c.png
      :alt:

.. |mark| image:: d.png

+------------------+
| .. image:: e.png |
+------------------+

.. raw:: html

   <img src="f.png" alt="A reed">

.. grid-item-card:: Card
   :img-top: g.png
   :img-alt: A bobbin

.. code-block:: rst

   .. image:: no.png

::

   .. image:: no.png

.. a comment
   .. image:: no.png

.. graphviz:: flow.dot

.. include:: other.rst

.. image:: h.png
   :alt: {{ release }}
"""
MYST = """\
```{image} a.png
:alt: A loom
```

::::{note}
:::{figure} b.png
---
alt: "A shuttle: old"
---
The *caption*.
:::
::::

```{figure-md} target
![A reed](c.png){width=50%}

Its caption
```

```{eval-rst}
.. image:: d.png
```

```{code-block} md
![](no.png)
```
"""
MDX = """\
import kiln from './kiln.png';

<img src={kiln} alt="A kiln" />

<Tabs>
    <TabItem value="a" style={{color: 'red'}}>

        ![](a.png)

        <Image
          src="/b.png"
          onLoad={() => size > 2}
          alt={`Step ${n}`}
        />

    </TabItem>
</Tabs>

{/* <img src="no.png" /> */}
<img src={require('./c.png').default} />
<ThemedImage alt={'A wheel'} sources={{light: useBaseUrl('/d.svg')}} />
<Card image="e.png" title="Glaze" />

```jsx
<img src="no.png" />
```
"""
JSX = """\
import logo from './logo.svg';
// <img src="no.png">
export const Page = <T,>({items, ...rest}: Props<T>) => (
  <figure>
    <img src={logo} alt="Tom &amp; Co" />
    {items.map(item => <Image key={item.id} src={item.url} alt={item.text} />)}
    <img src="a.png" {...rest} />
    <img src="b.png" alt={undefined} />
    <img src="c.png" aria-hidden />
    <ImageIcon size={2} />
  </figure>
);
const old = '<img src="d.png">';
"""
QUARTO = """\
![Boats](a.png){fig-alt="A line that peaks." width=80%}

::: {#fig-two layout-ncol=2}
![Piers](b.png){#fig-b}
:::

Text with ![an anchor](c.png) in it.

```{python}
#| label: fig-tide
#| fig-cap: Tides
#| fig-alt: |
#|   Two waves
plot()
```

```{r, fig.cap="Winds"}
plot()
```

```{python}
print("![](no.png)")
```
"""


@pytest.mark.parametrize(
    ("form", "text", "expected"),
    [
        (
            "rst",
            RST,
            [
                (4, "a.png", "A loom with a blue warp"),
                (14, "b.*", MISSING, "The shuttle, old."),
                (21, "c.png", EMPTY),
                (24, "d.png", MISSING),
                (27, "e.png", MISSING),
                (32, "f.png", "A reed"),
                (34, "g.png", "A bobbin"),
                (49, "", UNREAD),
                (53, "h.png", COMPUTED),
            ],
        ),
        (
            "md",
            MYST,
            [
                (1, "a.png", "A loom"),
                (6, "b.png", "A shuttle: old", "The caption."),
                (15, "c.png", "A reed", "Its caption"),
                (21, "d.png", MISSING),
            ],
        ),
        (
            "mdx",
            MDX,
            [
                (3, "./kiln.png", "A kiln"),
                (8, "a.png", MISSING),
                (10, "/b.png", COMPUTED),
                (20, "./c.png", MISSING),
                (21, "/d.svg", "A wheel"),
                (22, "", UNREAD),
            ],
        ),
        (
            "jsx",
            JSX,
            [
                (5, "./logo.svg", "Tom & Co"),
                (6, "{item.url}", COMPUTED),
                (7, "a.png", COMPUTED),
                (8, "b.png", MISSING),
                (9, "c.png", HIDDEN),
                (13, "", UNREAD),
            ],
        ),
        (
            "qmd",
            QUARTO,
            [
                (1, "a.png", "A line that peaks.", "Boats"),
                (4, "b.png", MISSING, "Piers"),
                (7, "c.png", "an anchor"),
                (9, "", "Two waves", "Tides"),
                (17, "", MISSING, "Winds"),
                (22, "", UNREAD),
            ],
        ),
        (
            "vue",
            '<template>\n<img :src="url" :alt="text">\n<NuxtImg src="a.png" />\n'
            '<img src={b} alt="Step {n}">\n<v-img src="c.png" alt="A hen" />\n</template>',
            [
                (2, "{url}", COMPUTED),
                (3, "a.png", MISSING),
                (4, "{b}", COMPUTED),
                (5, "c.png", "A hen"),
            ],
        ),
    ],
    ids=["rst", "myst", "mdx", "jsx", "quarto", "vue"],
)
def test_whole_pages(form, text, expected, found):
    assert found(text, form) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('!!! note "A"\n\n    ![](a.png)', (3, "a.png", MISSING)),
        ('=== "A"\n\n    ???+ tip\n\n\n        ![Hen](a.png)', (6, "a.png", "Hen")),
        ("Term\n:   Text\n\n    ![Hen](a.png)", (4, "a.png", "Hen")),
        ("[^1]: Text\n\n    ![Hen](a.png)", (3, "a.png", "Hen")),
        ("<figure markdown>\n![Hen](a.png)\n<figcaption>Cap", (2, "a.png", "Hen", "Cap")),
        ('<div>\n\n    <img src="a.png">\n\n</div>', (3, "a.png", MISSING)),
        ("<details>\n```\nx\n\n```\n\n![Hen](a.png)", (7, "a.png", "Hen")),
        ("`a\nb` ![Hen](my hen.png =20x)", (2, "my hen.png", "Hen")),
        ('![](a.png){: alt="" }', (1, "a.png", EMPTY)),
        ("![Hen]({{ site.baseurl }}/a.png)", (1, "/a.png", "Hen")),
        ("![{{ t.hen }}]({{ '/a.png' | relative_url }})", (1, "/a.png", COMPUTED)),
        ('<img src="a.png" alt="{{ a | default: "b" }}">', (1, "a.png", COMPUTED)),
        ('<img src="a.png"{% if a %}loading="lazy"{% endif %}>', (1, "a.png", MISSING)),
        ('<img src="a.png" {{ attributes }}>', (1, "a.png", COMPUTED)),
        ("<img src={require('./a.png').default} />", (1, "./a.png", MISSING)),
        ('{% include figure.html\n  src="a.png"\n  alt="Hen" %}', (1, "a.png", "Hen")),
        ("{% include x\n a=1\n %}\n![Hen](a.png)", (4, "a.png", "Hen")),
        ('{% include figure image_path="a.png" alt=page.alt %}', (1, "a.png", COMPUTED)),
        ('{% include hero.html image="a.png" image_alt="" %}', (1, "a.png", EMPTY)),
        ('{% render "image", src: "a.png", alt: "It\'s 5% hen" %}', (1, "a.png", "It's 5% hen")),
        ('{% image "a.png", "A hen", "100vw" %}', (1, "a.png", "A hen")),
        ('{% image "a.png", "(min-width: 30em) 50vw" %}', (1, "a.png", MISSING)),
        ('{% image "a.png", hen.text %}', (1, "a.png", COMPUTED)),
        ('{% image "a.png", "Hen " + name %}', (1, "a.png", COMPUTED)),
        ('{% Img src="a.png", alt="Hen", width="800" %}', (1, "a.png", "Hen")),
        ("{% img left /a.png 150 150 'A hen' %}", (1, "/a.png", "A hen")),
        ("{% picture hero a.png --alt A hen --img class=b %}", (1, "a.png", "A hen")),
        ("{% asset_img a.png A red hen %}", (1, "a.png", "A red hen")),
        ('{{ figure(src="a.png", alt="Hen") }}', (1, "a.png", "Hen")),
        ('{{< figure src="a.png" caption="Cap" >}}', (1, "a.png", MISSING, "Cap")),
        ('{{% img "a.png" `The "hen"` /%}}', (1, "a.png", 'The "hen"')),
        ('{{< figure src="a.png"\n\nText', (1, "", UNREAD)),
        ('{% include card.html cover="a.png" %}', (1, "", UNREAD)),
        ("![Hen][nowhere]", (1, "", UNREAD)),
        ("![[a.png]]", (1, "", UNREAD)),
        ("---\ncover: a.png\n---", (2, "", UNREAD)),
        ("```\n\n![Hen](a.png)", (3, "", UNREAD)),
        ('<img src="a.png" alt="the "hen"">', (1, "", UNREAD)),
        ('{{</* figure src="a.png" */>}} `{% image "a.png" %}` `<img src=a>`', None),
        ("{% comment %}\n![](a.png)\n{% endcomment %}<!-- ![](a.png) -->", None),
        ("```\n![](a.png)\n```\n{% highlight html %}\n<img src=a>\n{% endhighlight %}", None),
        ('{% assign image = "a.png" %}[A]({% link a.png %}) {{< youtube a >}}', None),
    ],
)
def test_markdown_and_its_templates(text, expected, found):
    assert found(text, "md") == ([expected] if expected else [])


def test_a_notebooks_images_are_on_the_lines_of_its_file(found):
    picture = {"output_type": "display_data", "data": {"image/png": "AA==", "text/plain": ["x"]}}
    cells = [
        {"cell_type": "markdown", "source": ["# Rain\n", "\n", "![](a.png)\n", "![Hen](b.png)"]},
        {"cell_type": "code", "source": ["plot()  # ![](no.png)"], "outputs": [picture]},
        {"cell_type": "code", "source": ["#| fig-alt: Two bars\n", "bar()"], "outputs": [picture]},
    ]
    text = json.dumps({"cells": cells}, indent=1)
    lines = text.split("\n")
    assert [(lines[line - 1].strip()[:9], alt) for line, _, alt in found(text, "ipynb")] == [
        ('"![](a.pn', MISSING),
        ('"![Hen](b', "Hen"),
        ('"plot()  ', MISSING),
        ('"#| fig-a', "Two bars"),
    ]
    for broken in (text[:-9], '{"cells": [1]}'):
        assert "notebook" in extracted(broken, "ipynb")[0]["error"]


PIECES = [
    *"![ ]( ) a.png { } {{ }} {% %} {{< >}} <img <Image /> > src= alt= figure image".split(),
    *["```", ":::", "\n", "\n\n", "    ", " ", '"', "'", "`"],
    *["!!! a", ".. image:: ", ":alt: ", "{figure}", "---"],
    *["capvarslot0x", "<!-- capvar-ignore -->", "#| fig-alt: ", "{r}", "<div>", ".. a::", "é"],
]


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_source_gives_uses_on_its_own_lines(text):
    for ending in ("html", "vue", "md", "mdx", "qmd", "rst", "jsx", "js"):
        assert all(1 <= use["line"] <= text.count("\n") + 1 for use in uses(text, ending))


def test_a_long_restructuredtext_page_reads_as_its_parts_do():
    part = "{0}\n{1}\n\nText {0}.\n\n.. image:: {0}.png\n\n::\n\n.. image:: no.png\n\n"
    text = "".join(part.format(f"p{n}", "=-~"[n % 3] * 5) for n in range(300))
    expected = [(f"p{n}.png", 11 * n + 6, f"Text p{n}.") for n in range(300)]
    assert [(u["image"], u["line"], u["context"]) for u in uses(text, "rst")] == expected
    (refused,) = extracted(".. only:: html\n\n" + "   - a\n\n   b\n\n" * 6000, "rst")
    assert "20,000 lines" in refused["error"]
