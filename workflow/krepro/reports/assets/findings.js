// The verdict, and the findings by their cause.

function showVerdict() {
  const { level, headline, details } = data.verdict;
  const box = byId("verdict");
  box.className = level;
  box.querySelector("h2").textContent = headline;
  // A link to one object opens its details over this box.
  byId("object-verdict").className = level;
  byId("object-verdict").textContent = `The report as a whole: ${headline}`;
  fillList(box.querySelector("dl"),
    Object.fromEntries(Object.entries(details).map(([term, text]) => [term, wrapping(text)])));
}

function showFindings() {
  byId("findings").hidden = data.causes.length === 0;
  for (const { title, findings, command, advice } of data.causes) {
    const { severity, code } = findings[0];
    const cause = make("article", { class: "cause" },
      make("h3", {}, make("span", { class: severity }, `${severity}[${code}]`), " ", wrapping(title)));
    if (command) {
      cause.append(make("p", { class: "quiet" }, "To repair, from the workspace's root:"), copyable(command));
    }
    for (const text of advice) cause.append(make("p", {}, "To repair: ", wrapping(text)));
    if (findings.length > 1) {
      const list = make("ul", {});
      for (const each of findings) list.append(make("li", {}, wrapping(`${each.path}: ${each.message}`)));
      cause.append(make("details", {}, make("summary", {}, `All ${number(findings.length)} findings`), list));
    }
    byId("findings").append(cause);
  }
}
