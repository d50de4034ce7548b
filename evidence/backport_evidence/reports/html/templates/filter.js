"use strict";
// Only the rows in view are in the document, so that filtering 50,000 lays out no more than a page of them.
(() => {
  const byId = (id) => document.getElementById(id);
  const body = document.querySelector("#tests tbody");
  if (!body) return;
  const rows = [...document.querySelectorAll("#tests tbody tr")];
  const [text, tag, check, more] = ["filter-text", "filter-tag", "filter-check", "more"].map(byId);
  const firstPage = body.rows.length;
  const number = (value) => value.toLocaleString("en");
  let texts;
  let matches;

  const textOf = (row) => [...row.cells].map((cell) => cell.textContent).join("\n").toLowerCase();

  function show(added) {
    for (const row of added) body.append(row);
    const shown = body.rows.length;
    more.hidden = shown >= matches.length;
    const found = matches.length === rows.length ? number(rows.length) : `${number(matches.length)} that match, out of ${number(rows.length)}`;
    byId("shown").textContent = matches.length ? `Showing ${number(shown)} of ${found}, worst first.` : "Nothing matches.";
  }

  function filter() {
    const wanted = text.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (wanted.length) texts ??= rows.map(textOf);
    matches = rows.filter((row, index) =>
      (!tag.value || row.getAttribute("data-tags").split(",").includes(tag.value)) &&
      (!check.value || row.getAttribute("data-check") === check.value) &&
      wanted.every((word) => texts[index].includes(word)));
    body.replaceChildren();
    show(matches.slice(0, firstPage));
  }

  more.addEventListener("click", () => {
    const added = matches.slice(body.rows.length, body.rows.length + 500);
    show(added);
    // The keyboard goes on from the first new row, not from a button that is now far below or gone.
    added[0].tabIndex = -1;
    added[0].focus();
  });
  byId("filters").addEventListener("input", filter);
  // A browser may put back what the controls held when the page was left.
  addEventListener("pageshow", filter);
  byId("rest")?.remove();
  byId("filters").hidden = false;
})();
