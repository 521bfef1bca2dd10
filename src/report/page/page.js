// Filters for the HTML report. The page is complete without this script, which only hides and opens parts of it.

const form = /** @type {HTMLFormElement} */ (document.getElementById("filters"));
const shown = /** @type {HTMLOutputElement} */ (document.getElementById("shown"));

/**
 * @param {ParentNode} parent
 * @param {string} kind
 * @returns {HTMLDetailsElement[]}
 */
function partsOf(parent, kind) {
  return /** @type {HTMLDetailsElement[]} */ ([...parent.querySelectorAll(`details.${kind}`)]);
}

const checks = partsOf(document, "check").map((element) => {
  const heading = [...element.querySelectorAll(":scope > summary > .text, :scope > p")].map((part) => part.textContent);
  const rows = partsOf(element, "row").map((row) => ({
    element: row,
    text: [...heading, row.dataset.id, row.textContent].join(" ").toLowerCase(),
  }));
  return { element, rows };
});

function filter() {
  const chosen = new FormData(form);
  const verdicts = chosen.getAll("verdict");
  const words = String(chosen.get("text")).toLowerCase().split(/\s+/);
  let visible = 0;
  let total = 0;
  for (const check of checks) {
    const before = visible;
    for (const { element, text } of check.rows) {
      const matches =
        verdicts.includes(element.dataset.verdict ?? "") &&
        ["lane", "severity"].every((name) => !chosen.get(name) || chosen.get(name) === element.dataset[name]) &&
        words.every((word) => text.includes(word));
      element.hidden = !matches;
      visible += Number(matches);
    }
    check.element.hidden = visible === before;
    total += check.rows.length;
  }
  shown.value = `${visible} of ${total} rows`;
}

/** @param {HTMLDetailsElement} check */
function reveal(check) {
  const worst = partsOf(check, "row").find((row) => !row.hidden);
  check.open = true;
  if (worst) worst.open = true;
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
for (const { element } of checks) element.addEventListener("toggle", () => element.open && reveal(element));
filter();

// report.html#SMUGGLE-003 opens that check; otherwise the worst failure is open.
const first = checks.find(({ element }) => `#${element.id}` === location.hash)?.element;
if (first) reveal(first);
else if (checks[0]?.element.querySelector("summary > .FAIL, summary > .TIMEOUT")) reveal(checks[0].element);
