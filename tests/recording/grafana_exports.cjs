// Prints, for every unit of Grafana, the CSV that its own code exports for the values on standard input.
require("../panels/libraries.cjs");
const grafana = require("../panels/node_modules/@grafana/data");

const { values, units, decimals } = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const theme = grafana.createTheme();

function frame(name, unit, decimals, numbers) {
  const times = numbers.map((_, row) => Date.UTC(2026, 1, 10, 9, row));
  const fields = [
    { name: "Time", type: "time", values: times },
    { name, type: "number", values: numbers, config: { unit, decimals } },
  ];
  const made = grafana.toDataFrame({ fields });
  for (const field of made.fields) field.display = grafana.getDisplayProcessor({ field, theme, timeZone: "utc" });
  return made;
}

const listed = grafana.getValueFormats().flatMap((group) => group.submenu.map(({ value }) => value));
const exported = (unit) => grafana.toCSV([frame("load", unit, decimals, values)]);
process.stdout.write(
  JSON.stringify({
    units: Object.fromEntries([...listed, ...units].map((unit) => [unit, exported(unit)])),
    stacked: grafana.toCSV([frame("api-0", "ms", null, [900, 1500]), frame("api-1", "ms", null, [250, null, 90000])]),
  }),
);
