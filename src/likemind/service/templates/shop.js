const chips = document.querySelectorAll("#categories button");
for (const chip of chips) {
  chip.onclick = () => {
    for (const each of chips) each.ariaPressed = each === chip;
    document.querySelector("#browse").setAttribute("where", JSON.stringify({ category: chip.value }));
  };
}
