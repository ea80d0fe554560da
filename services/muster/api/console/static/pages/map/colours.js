// The two ways to colour the map. Each has `of(part)`, and the `keys` of its legend.

const SERIES = 8;
const STEPS = [25, 50, 75, 100];

const tone = (name) => `var(--${name})`;

/** The largest projects get a colour each. They are dealt by name, so that colours stay put as sizes change. */
export function byProject({ workloads }) {
  const sizes = new Map();
  for (const { projectName, gpus } of workloads) sizes.set(projectName, (sizes.get(projectName) ?? 0) + gpus);
  const largest = [...sizes.keys()]
    .filter(Boolean)
    .sort((a, b) => sizes.get(b) - sizes.get(a))
    .slice(0, SERIES);
  const colours = new Map(largest.toSorted().map((name, index) => [name, tone(`series-${index + 1}`)]));
  const rest = [...sizes].reduce((sum, [name, gpus]) => sum + (colours.has(name) ? 0 : gpus), 0);
  const keys = [...colours].map(([label, colour]) => ({
    label,
    colour,
    gpus: sizes.get(label),
    query: { project: label },
  }));
  return {
    of: ({ workload }) => colours.get(workload.projectName) ?? tone("offline"),
    keys: rest ? [...keys, { label: "Others", colour: tone("offline"), gpus: rest }] : keys,
  };
}

export function byUtilisation() {
  const shade = (step) => `color-mix(in srgb, var(--busy) ${step}%, var(--surface))`;
  const fixed = { idle: tone("idle"), unmeasured: tone("allocated") };
  return {
    of: ({ activity, percent }) => fixed[activity] ?? shade(STEPS.find((step) => percent <= step) ?? 100),
    keys: [
      ...STEPS.toReversed().map((step) => ({ label: `Busy, ${step - 25} to ${step}%`, colour: shade(step) })),
      { label: "Idle", colour: fixed.idle, query: { show: "idle" } },
      { label: "Not measured", colour: fixed.unmeasured },
    ],
  };
}
