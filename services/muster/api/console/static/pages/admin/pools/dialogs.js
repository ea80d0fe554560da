// The dialogs that create and edit node pools and network topologies.

import { patch, post, put } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field, nameField, selectField, textArea } from "../../../ui/fields.js";
import { choicesById } from "../../../ui/filters.js";
import { splitList } from "../controls.js";

export const PLACEMENTS = { binpack: "Bin-pack", spread: "Spread" };
export const SHARING = { monitored: "Monitored", mps: "MPS" };
const SHARING_HINTS = {
  monitored: "A pod that takes more than its fraction is stopped.",
  mps: "CUDA holds fractions to their size. The node agents must run MPS.",
};

/** @param {Api.Topology[]} topologies @param {Api.Pool} [pool] */
export function editPool(topologies, pool) {
  const values = {
    name: "",
    labelKey: pool?.labelKey ?? "",
    labelValue: pool?.labelValue ?? "",
    gpu: pool?.placementStrategy.gpu ?? "binpack",
    cpu: pool?.placementStrategy.cpu ?? "binpack",
    gpuSharing: pool?.gpuSharing ?? "monitored",
    networkTopologyId: pool?.networkTopologyId ?? "",
  };

  const labelFields = () => [
    field(values, "labelKey", "Node label", { required: true, maxlength: 317, placeholder: "nvidia.com/gpu.product" }),
    field(values, "labelValue", "Its value", { required: true, maxlength: 63, placeholder: "NVIDIA-H100" }),
  ];
  const [placements, sharing] = [Object.entries(PLACEMENTS), Object.entries(SHARING)];

  return dialog({
    title: pool ? `Pool ${pool.name}` : "New pool",
    verb: pool ? "Save" : "Create",
    view: () => [
      !pool && nameField(values, { pattern: "[a-z0-9]([\\-a-z0-9.]*[a-z0-9])?" }),
      !pool?.isDefault && h(".fields", labelFields()),
      h(
        ".fields",
        selectField(values, "gpu", "Pods with GPUs", placements, { hint: "Packing keeps whole nodes free." }),
        selectField(values, "cpu", "Pods without GPUs", placements),
      ),
      selectField(values, "gpuSharing", "GPU sharing", sharing, { hint: SHARING_HINTS[values.gpuSharing] }),
      selectField(values, "networkTopologyId", "Topology", [["", "None"], ...choicesById(topologies)]),
    ],
    async submit() {
      const { name, gpu, cpu, labelKey, labelValue, ...rest } = values;
      // A pool without a label of its own shows the one that it has by default, which must not be written back.
      const label = labelKey === pool?.labelKey && labelValue === pool.labelValue ? {} : { labelKey, labelValue };
      const body = { ...rest, ...label, placementStrategy: { gpu, cpu } };
      await (pool ? patch(`node-pools/${pool.id}`, body) : post("node-pools", { name, ...body }));
      toast(pool ? `Saved pool ${pool.name}.` : `Created pool ${name}.`);
    },
  });
}

/** @param {Api.Topology} [topology] */
export function editTopology(topology) {
  const values = { name: "", levels: topology?.levels.join("\n") ?? "" };
  const placeholder = "topology.kubernetes.io/zone\nexample.com/rack\nkubernetes.io/hostname";
  const hint = "A node label on each line, widest first. At most 16.";
  return dialog({
    title: topology ? `Topology ${topology.name}` : "New topology",
    verb: topology ? "Save" : "Create",
    view: () => [
      !topology && nameField(values, { pattern: "[a-z]([\\-a-z0-9]*[a-z0-9])?" }),
      textArea(values, "levels", "Levels", { rows: 5, required: true, placeholder, hint }),
    ],
    async submit() {
      const levels = splitList(values.levels);
      if (topology) await put(`network-topologies/${topology.id}`, { levels });
      else await post("network-topologies", { name: values.name, levels });
      toast(topology ? `Saved topology ${topology.name}.` : `Created topology ${values.name}.`);
    },
  });
}
