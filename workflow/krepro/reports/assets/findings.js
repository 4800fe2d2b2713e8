// Shows the verdict, and the findings grouped by their cause.

function showVerdict() {
  const { level, headline, details } = data.verdict;
  const box = byId("verdict");
  box.className = level;
  box.querySelector("h2").textContent = headline;
  const messages = {};
  for (const [term, text] of Object.entries(details)) {
    // Tree quotes a commit's subject and names of files, in which a backtick is only a backtick.
    messages[term] = term === "Tree" ? makeWrappable(text) : makeMessage(text);
  }
  fillDescriptionList(box.querySelector("dl"), messages);

  // A link to one object opens a dialog that covers the box, so the dialog repeats the verdict.
  byId("object-verdict").className = level;
  byId("object-verdict").textContent = `The report as a whole: ${headline}`;
}

function showFindings() {
  byId("findings").hidden = data.causes.length === 0;
  for (const cause of data.causes) byId("findings").append(makeCause(cause));
}

// Returns the section of one cause: its title, its repairs, and a folded list of its findings.
function makeCause({ title, findings, command, advice }) {
  const { severity, code } = findings[0];
  const label = make("span", { class: severity }, `${severity}[${code}]`);
  const article = make("article", { class: "cause" }, make("h3", {}, label, " ", makeMessage(title)));
  if (command) {
    article.append(make("p", { class: "quiet" }, "To repair, from the workspace's root:"), makeCopyable(command));
  }
  for (const text of advice) article.append(make("p", {}, "To repair: ", makeMessage(text)));
  if (findings.length > 1) {
    const list = make("ul", {});
    for (const { path, message } of findings) list.append(make("li", {}, makeMessage(`${path}: ${message}`)));
    const summary = make("summary", {}, `All ${formatNumber(findings.length)} findings`);
    article.append(make("details", {}, summary, list));
  }
  return article;
}
