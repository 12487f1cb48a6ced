const slider = document.querySelector("#sheets input");
if (slider) {
  const sheets = [...document.querySelectorAll("#sheets img")];
  const show = () => {
    sheets.forEach((sheet, index) => (sheet.hidden = index !== slider.valueAsNumber));
    document.querySelector("#sheets output").textContent = sheets[slider.valueAsNumber].dataset.name;
  };
  slider.addEventListener("input", show);
  // A browser may put the slider back where it was before a reload.
  addEventListener("pageshow", show);
}
