// Making and changing a node pool or a network topology.

import { patch, post, put } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field } from "../../../ui/fields.js";
import { words } from "../controls.js";

export const PLACEMENTS = { binpack: "Bin-pack", spread: "Spread" };
export const SHARING = { monitored: "Monitored", mps: "MPS" };
const SHARING_HINTS = {
  monitored: "A pod that takes more than its fraction is stopped.",
  mps: "CUDA holds fractions to their size. The node agents must run MPS.",
};

const NAME = { required: true, maxlength: 63, hint: "Lower-case letters, digits and dashes." };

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
  const choice = (name, label, options, hint) => field(values, name, label, { type: "select", options, hint });
  return dialog({
    title: pool ? `Pool ${pool.name}` : "New pool",
    verb: pool ? "Save" : "Create",
    view: () => [
      !pool && field(values, "name", "Name", { ...NAME, pattern: "[a-z0-9]([\\-a-z0-9.]*[a-z0-9])?" }),
      !pool?.isDefault &&
        h(
          ".fields",
          field(values, "labelKey", "Node label", {
            required: true,
            maxlength: 317,
            placeholder: "nvidia.com/gpu.product",
          }),
          field(values, "labelValue", "Its value", { required: true, maxlength: 63, placeholder: "NVIDIA-H100" }),
        ),
      h(
        ".fields",
        choice("gpu", "Pods with GPUs", Object.entries(PLACEMENTS), "Packing keeps whole nodes free."),
        choice("cpu", "Pods without GPUs", Object.entries(PLACEMENTS)),
      ),
      choice("gpuSharing", "GPU sharing", Object.entries(SHARING), SHARING_HINTS[values.gpuSharing]),
      choice("networkTopologyId", "Topology", [["", "None"], ...topologies.map(({ id, name }) => [id, name])]),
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

export function editTopology(topology) {
  const values = { name: "", levels: topology?.levels.join("\n") ?? "" };
  const placeholder = "topology.kubernetes.io/zone\nexample.com/rack\nkubernetes.io/hostname";
  return dialog({
    title: topology ? `Topology ${topology.name}` : "New topology",
    verb: topology ? "Save" : "Create",
    view: () => [
      !topology && field(values, "name", "Name", { ...NAME, pattern: "[a-z]([\\-a-z0-9]*[a-z0-9])?" }),
      field(values, "levels", "Levels", {
        type: "textarea",
        rows: 5,
        required: true,
        placeholder,
        hint: "A node label on each line, widest first. At most 16.",
      }),
    ],
    async submit() {
      const levels = words(values.levels);
      await (topology
        ? put(`network-topologies/${topology.id}`, { levels })
        : post("network-topologies", { name: values.name, levels }));
      toast(topology ? `Saved topology ${topology.name}.` : `Created topology ${values.name}.`);
    },
  });
}
