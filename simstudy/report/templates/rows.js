// A plotted point or a cell of a table leads to its rows of errors.csv, and a row to its replay.
const data = JSON.parse(document.getElementById("rows-data").textContent);
const dialog = document.getElementById("rows");
const cellOf = new Map();
for (const [key, [, ...rows]] of Object.entries(data.cells)) {
  for (const [id] of rows) cellOf.set(id, key);
}

function showRows(id) {
  const key = cellOf.get(id);
  const [s, m] = key.split(",");
  const [setting, settingOptions, settingIsCode] = data.settings[s];
  const [method, methodOption, methodIsCode] = data.methods[m];
  const [total, ...rows] = data.cells[key];
  dialog.querySelector("h3").textContent = `${method} on ${setting}`;
  dialog.querySelector(".count").textContent = rows.length < total
    ? `${rows.length} of its ${total.toLocaleString("en")} rows, with the extremes; errors.csv has all.`
    : "Its rows of errors.csv.";
  dialog.classList.toggle("members", rows.some(([, , member]) => member >= 0));
  const body = dialog.querySelector("tbody");
  body.replaceChildren();
  for (const [row, replicate, member, loss, note] of rows) {
    const line = body.insertRow();
    const choice = Object.assign(document.createElement("input"), { type: "radio", name: "row" });
    choice.setAttribute("aria-label", `replicate ${replicate}`);
    line.insertCell().append(choice);
    for (const words of [replicate, member < 0 ? "" : member, loss, ...data.notes[note]]) {
      line.insertCell().textContent = words;
    }
    const choose = () => {
      choice.checked = true;
      dialog.querySelector("code").textContent = [
        "simstudy replay .", settingOptions, `--replicate ${replicate}`, methodOption,
        member >= 0 && `--${dialog.dataset.member} ${member}`, (settingIsCode || methodIsCode) && "--trust-code",
      ].filter(Boolean).join(" ");
    };
    line.addEventListener("click", choose);
    if (row === id) choose();
  }
  dialog.showModal();
  const chosen = dialog.querySelector(":checked");
  chosen.focus();
  chosen.scrollIntoView({ block: "center" });
}

document.addEventListener("click", ({ target }) => {
  if (target === dialog) dialog.close();
  else if (target.dataset.row) showRows(+target.dataset.row);
});

// A point is its x and y, in thousandths of the image, and its row of errors.csv.
for (const image of document.querySelectorAll("img[data-points]")) {
  const points = JSON.parse(image.dataset.points);
  const ring = image.nextElementSibling;
  const nearest = (event) => {
    let [found, least] = [null, 14];
    for (const point of points) {
      const dx = (point[0] / 1000) * image.clientWidth - event.offsetX;
      const distance = Math.hypot(dx, (point[1] / 1000) * image.clientHeight - event.offsetY);
      if (distance < least) [found, least] = [point, distance];
    }
    return found;
  };
  image.addEventListener("mousemove", (event) => {
    const point = nearest(event);
    ring.hidden = !point;
    image.style.cursor = point ? "pointer" : "";
    if (point) Object.assign(ring.style, { left: `${point[0] / 10}%`, top: `${point[1] / 10}%` });
  });
  image.addEventListener("mouseleave", () => { ring.hidden = true; });
  image.addEventListener("click", (event) => {
    const point = nearest(event);
    if (point) showRows(point[2]);
  });
}
