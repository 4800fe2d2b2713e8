// Shows the comparison of two revisions that `krepro report --compare` asked for.

const FIRST_COMPARED_ROWS = 10;
const MORE_COMPARED_ROWS = 500;

function showComparison() {
  if (!data.comparison) return;
  const section = byId("comparison");
  section.hidden = false;
  section.append(...data.comparison.summary.map((line) => make("p", {}, line)));
  for (const { title, rows } of data.comparison.tables) section.append(makeComparisonTable(title, rows));
}

// Returns a titled table that starts with a few of its rows, and a button that shows more.
function makeComparisonTable(title, allRows) {
  // A narrow window keeps only the first column in view, so the object's name goes there.
  const first = Math.max(allRows[0].indexOf("name"), 0);
  const [headings, ...rows] = allRows.map((row) => [row[first], ...row.filter((_, index) => index !== first)]);
  const table = makeTable(headings, []);
  const body = table.querySelector("tbody");
  const addRows = (count) => {
    const next = rows.slice(body.rows.length, body.rows.length + count);
    const added = next.map((row) => makeWrappingRow(row.map(makeMessage)));
    body.append(...added);
    more.hidden = body.rows.length === rows.length;
    more.textContent = `Show more (${formatNumber(rows.length - body.rows.length)} left)`;
    return added;
  };
  const more = makeButton("", () => {
    const [firstNewRow] = addRows(MORE_COMPARED_ROWS);
    firstNewRow.tabIndex = -1;
    firstNewRow.focus();
  });
  addRows(FIRST_COMPARED_ROWS);
  return make("article", {}, make("h3", {}, makeMessage(title)), table, more);
}
