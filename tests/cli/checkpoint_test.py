"""Quantised files, in both directions, against the safetensors and ml_dtypes packages."""

import json
import sys
import unittest
from pathlib import Path

import numpy as np
from command import CommandTest

try:
    import ml_dtypes
    import safetensors
    from safetensors.numpy import save_file
except ImportError as error:
    print(f"skipped: {error}; install tests/requirements.txt")
    sys.exit(77)

RANDOM = np.random.default_rng(4)
E4M3, E2M1, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu
DTYPES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16, "I8": np.int8}
DTYPES |= {"F64": np.float64, "U8": np.uint8, "F8_E4M3": E4M3, "F8_E5M2": ml_dtypes.float8_e5m2}
ELEMENTS = {
    "e4m3": E4M3,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": E2M1,
}


def random_bytes(*shape, low=0, high=256):
    return RANDOM.integers(low, high, shape).astype(np.uint8)


def unpacked(packed, dtype, cols):
    bits = ml_dtypes.finfo(dtype).bits
    stream = np.unpackbits(packed.view(np.uint8), axis=-1, bitorder="little")[..., : cols * bits]
    codes = np.packbits(stream.reshape(*packed.shape[:-1], cols, bits), axis=-1, bitorder="little")
    return codes[..., 0].view(dtype).astype(np.float64)


def spread(scales, rows, depth, shape):
    grid = scales.astype(np.float64).repeat(rows, -2).repeat(depth, -1)
    return grid[..., : shape[-2], : shape[-1]]


def fp8(*shape):
    return random_bytes(*shape, high=120).view(E4M3)


def in_layer(tensors, layer="l"):
    return {f"{layer}.{name}": tensor for name, tensor in tensors.items()}


def comfy_quant(**settings):
    return np.frombuffer(json.dumps(settings).encode(), np.uint8)


ONE, TWO = np.array(1, np.float32), np.array(2, np.float32)
NVFP4 = {
    "weight": np.full((128, 32), 0x71, np.uint8),
    "weight_scale": np.ones((128, 4), E4M3),
    "weight_scale_2": TWO,
}
NVFP4_VALUES = np.tile([1.0, 12], (128, 32))
FP8 = {"weight": np.full((4, 64), 3, E4M3), "weight_scale": TWO}
FP8_VALUES = np.full((4, 64), 6.0)


class Files(CommandTest):
    def checkpoint(self, tensors, **metadata):
        save_file(tensors, self.folder / "m.safetensors", metadata={"format": "pt"} | metadata)

    def assert_holds(self, source, expected):
        np.testing.assert_array_equal(self.dequantized(source), expected)
        x = RANDOM.integers(-2, 3, (3, expected.shape[-1])).astype(np.float32)
        self.save(x=x)
        d = self.product(f"x.npy {source} --transpose-b --a-format bf16")
        np.testing.assert_allclose(d, x @ expected.swapaxes(-1, -2), atol=1e-5 * abs(d).max())

    def assert_refused(self, name, words, flags=""):
        self.assert_rejected(f"dequantize m.safetensors:{name} -o d.npy {flags}", words)

    def dequantized(self, source="m.safetensors"):
        self.run_command(f"dequantize {source} -o d.npy --out-format f64")
        return np.load(self.folder / "d.npy")

    def quantized(self, values, flags):
        self.save(x=values)
        self.run_command(f"quantize x.npy -o q.safetensors {flags}")
        entries = safetensors.deserialize((self.folder / "q.safetensors").read_bytes())
        return {
            name: np.frombuffer(entry["data"], DTYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in entries
        }


class Reading(Files):
    def test_deepseek(self):
        weight = random_bytes(130, 300, high=120).view(E4M3)
        scales = RANDOM.random((2, 3), np.float32)
        self.checkpoint({"l.weight": weight, "l.weight_scale_inv": scales})
        expected = weight.astype(np.float64) * spread(scales, 128, 128, weight.shape)
        self.assert_holds("m.safetensors", expected)

    def test_gpt_oss(self):
        blocks, scales = random_bytes(2, 5, 90, 16), random_bytes(2, 5, 90, low=120, high=130)
        values = unpacked(blocks.reshape(2, 5, -1), E2M1, 2880)
        expected = values * spread(scales.view(E8M0), 1, 32, values.shape)
        for separator in "_.":
            self.checkpoint({f"up{separator}blocks": blocks, f"up{separator}scales": scales})
            for name in ("", ":up", f":up{separator}blocks"):
                self.assert_holds(f"m.safetensors{name}", expected)

    def test_one_nvfp4_scale_multiplies_and_the_other_divides(self):
        sixes, twos = np.full((2, 16), 0x77, np.uint8), np.full((2, 2), 2, E4M3)
        for tensors in (
            {"weight": sixes, "weight_scale_2": np.array(2, np.float32)},
            {"weight_packed": sixes, "weight_global_scale": np.float32([0.5])},
        ):
            self.checkpoint(tensors | {"weight_scale": twos})
            self.assert_holds("m.safetensors:weight", np.full((2, 32), 24.0))

    def test_the_ends_of_e8m0(self):
        blocks = np.full((2, 1, 16), 0x71, np.uint8)
        self.checkpoint({"w_blocks": blocks, "w_scales": np.uint8([[0], [255]]).view(E8M0)})
        values = self.dequantized()
        np.testing.assert_array_equal(values[0, :2], [0.5 * 2.0**-127, 6 * 2.0**-127])
        self.assertTrue(np.isnan(values[1]).all())

    def test_a_missing_or_misshapen_scale_is_named(self):
        codes, fp4 = np.zeros((130, 256), E4M3), random_bytes(4, 32)
        blocks, one = fp4.reshape(4, 2, 16), np.ones(1, np.float32)
        nvfp4 = np.ones((4, 4), E4M3)
        for tensors, named in [
            ({"w_blocks": blocks}, "'w_scales'"),
            ({"w.blocks": blocks, "w.scales": random_bytes(4, 3)}, "w.scales'"),
            ({"w": codes, "w_scale_inv": np.ones((1, 2), np.float32)}, "w_scale_inv'"),
            ({"w": fp4, "w_scale": nvfp4}, "'w_scale_2'"),
            ({"w": fp4, "w_scale_2": one}, "'w_scale'"),
            ({"w": fp4, "w_scale": nvfp4[:, :2].copy(), "w_scale_2": one}, "w_scale'"),
            ({"w": fp4, "w_scale": nvfp4, "w_scale_2": one.repeat(3)}, "w_scale_2'"),
            ({"w": fp4, "w_scale": nvfp4.view(E8M0), "w_scale_2": one}, "w_scale'"),
            ({"w_packed": fp4, "w_scale": nvfp4}, "'w_global_scale'"),
            ({"w_packed": fp4, "w_global_scale": one}, "'w_scale'"),
        ]:
            self.checkpoint(tensors)
            self.assert_rejected("dequantize m.safetensors:w -o d.npy", named)
        self.checkpoint({"a.up": codes, "a.down": codes, "a.down_scale_inv": one})
        self.assert_rejected("dequantize m.safetensors:a.up -o d.npy", "'a.up_scale_inv'")
        self.checkpoint({"a.weight": codes})
        self.assert_rejected("dequantize m.safetensors -o d.npy", "'a.weight_scale_inv'")
        self.assertFalse(self.dequantized("m.safetensors --unscaled").any())

    def test_version_1_stays_readable_and_a_later_one_is_refused(self):
        tensors = {"w": np.uint8([[0x71, 0x0A]]), "w_scale": np.uint8([[0x80]])}
        description = json.dumps({"format": "e2m1:1x16:ue5m3", "depth": 3})
        metadata = {"polygemm.version": "1", "polygemm.tensor.w": description}
        save_file(tensors, self.folder / "m.safetensors", metadata)
        np.testing.assert_array_equal(self.dequantized(), [[1, 12, -2]])
        save_file(tensors, self.folder / "m.safetensors", metadata | {"polygemm.version": "2"})
        self.assert_rejected("dequantize m.safetensors -o d.npy", "version 2")


class Conventions(Files):
    def test_deepseek_v4(self):
        weight, scales = fp8(130, 300), random_bytes(2, 3, low=120, high=130).view(E8M0)
        expected = weight.astype(np.float64) * spread(scales, 128, 128, weight.shape)
        for name in ("scale", "weight_scale_inv"):
            self.checkpoint(in_layer({"weight": weight, name: scales}))
            self.assert_holds("m.safetensors", expected)
            # With 32 columns, the scales have the shape that those of MXINT8 would have.
            for depth in (32, 96):
                packed = random_bytes(5, depth // 2)
                exponents = random_bytes(5, depth // 32, low=120, high=130).view(E8M0)
                self.checkpoint(in_layer({"weight": packed.view(np.int8), name: exponents}))
                values = unpacked(packed, E2M1, depth) * spread(exponents, 1, 32, (5, depth))
                self.assert_holds("m.safetensors:l.weight", values)

    def test_blocks_of_other_sizes_and_scales_of_other_names(self):
        weight = fp8(130, 200)
        for name, rows, depth, has_own_axes in [
            ("weight_scale", 128, 128, True),
            ("weight_scale_inv", 64, 64, False),
            ("weight_scale", 32, 32, True),
            ("weight_scale", 1, 64, False),
            ("scale", 128, 128, False),
            ("scale_weight", 130, 200, False),
            ("qscale_weight", 130, 200, False),
        ]:
            scales = RANDOM.random((-(-130 // rows), -(-200 // depth)), np.float32)
            stored = scales[:, None, :, None] if has_own_axes else scales
            self.checkpoint(in_layer({"weight": weight, name: stored}))
            expected = weight.astype(np.float64) * spread(scales, rows, depth, weight.shape)
            self.assert_holds("m.safetensors:l.weight", expected)

    def test_a_block_that_could_have_two_sizes_must_be_stated(self):
        weight, scales = fp8(96, 96), RANDOM.random((2, 2), np.float32)
        self.checkpoint(in_layer({"weight": weight, "weight_scale_inv": scales}))
        self.assert_refused("l.weight", "l.weight_scale_inv' is [2, 2]")
        for size in (48, 64):
            settings = {"quant_method": "fp8", "weight_block_size": [size, size]}
            (self.folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
            expected = weight.astype(np.float64) * spread(scales, size, size, weight.shape)
            self.assert_holds("m.safetensors", expected)

    def test_a_zero_point_must_be_all_zeros(self):
        weight = RANDOM.integers(0, 99, (4, 8))
        for dtype, its_dtype in ((np.int8, np.int8), (np.uint8, np.uint8), (np.int8, np.int64)):
            zeros = np.zeros((4, 1), its_dtype)
            tensors = {"weight": weight.astype(dtype), "weight_scale": TWO}
            self.checkpoint(in_layer(tensors | {"weight_zero_point": zeros}))
            self.assert_holds("m.safetensors", 2.0 * weight)
            zeros[3] = 1
            self.checkpoint(in_layer(tensors | {"weight_zero_point": zeros}))
            self.assert_refused("l.weight", "'l.weight_zero_point', which is not all zeros")

    def test_fused_experts(self):
        up, scales = fp8(3, 8, 16), RANDOM.random((3, 8, 1), np.float32)
        tensors = {
            "gate_up_proj": up,
            "gate_up_proj_scale": scales,
            "gate_up_proj_bias": np.ones((3, 8), np.float32),
            "gate_up_proj_input_scale": ONE,
            "down_proj": fp8(3, 16, 4),
            "down_proj_absmax": ONE,
        }
        self.checkpoint(in_layer(tensors, "experts"))
        self.assert_holds("m.safetensors:experts.gate_up_proj", up.astype(np.float64) * scales)
        self.assert_refused("experts.down_proj", "'experts.down_proj_absmax'")
        for stranger in ("gate_up_proj_novel", "novel"):
            self.checkpoint(in_layer(tensors | {stranger: ONE}, "experts"))
            self.assert_refused("experts.gate_up_proj", f"'experts.{stranger}'")

    def test_a_scale_that_fp32_cannot_hold_is_refused(self):
        for scale in (1e-60, 1e60):
            self.checkpoint(FP8 | {"weight_scale": np.array(scale)})
            self.assert_refused("weight", "beyond the range of FP32")


class Layers(Files):
    def test_any_tensor_of_a_layer_that_is_not_understood_is_named(self):
        vector = np.ones(64, np.float32)
        for layer in (NVFP4, FP8, {"weight": np.ones((4, 64), np.float16)}):
            for name in ("pre_quant_scale", "SCB", "weight_g_idx", "weight.absmax", "novel"):
                self.checkpoint(layer | {name: vector})
                self.assert_refused("weight", f"'{name}'")
            for name in ("pre_quant_scale", "novel", "weight_mask", "lora_A.weight", "inner.novel"):
                self.checkpoint(in_layer(layer | {name: np.ones((4, 64), np.float32)}))
                self.assert_refused("l.weight", f"'l.{name}'")
        plain = np.ones((4, 64), np.float16)
        for weight, other in (
            ("l.base_layer.weight", "l.lora_A.default.weight"),
            ("l.weight_orig", "l.weight_mask"),
            ("l.weight_v", "l.weight_g"),
        ):
            self.checkpoint({weight: plain, other: plain})
            self.assert_refused(weight, f"'{other}'")
        self.checkpoint({"x": fp8(4, 8), "x_scale": TWO, "x_offset": np.ones((4, 1), np.float32)})
        self.assert_refused("x", "'x_offset'")

    def test_what_leaves_the_weight_alone_is_passed_over(self):
        names = ("bias", "input_scale", "input_global_scale", "k_scale", "inner.weight")
        others = {name: np.ones(4, np.float32) for name in names}
        for layer, values in ((NVFP4, NVFP4_VALUES), (FP8, FP8_VALUES)):
            self.checkpoint(in_layer(layer | others) | {"l2.novel": ONE, "novel": ONE})
            self.assert_holds("m.safetensors:l.weight", values)

    def test_plain_models_and_matrices_side_by_side(self):
        matrix, vector = RANDOM.integers(-9, 9, (4, 8)).astype(np.float32), np.ones(4, np.float32)
        model = ["h.0.attn.c_attn.weight", "mlp.gate.weight", "attn.in_proj_weight", "wte.weight"]
        vectors = ["h.0.attn.c_attn.bias", "h.0.attn.bias", "mlp.gate.e_score_correction_bias"]
        vectors += ["attn.in_proj_bias", "attn.sinks", "logit_scale", "x_mean"]
        own = ["x", "x_2", "x_scaled", "y"]
        self.checkpoint(dict.fromkeys(model + own, matrix) | dict.fromkeys(vectors, vector))
        for name in model + own:
            np.testing.assert_array_equal(self.dequantized(f"m.safetensors:{name}"), matrix)
        for dtype, names in ((np.float32, ["weight", "x"]), (np.int8, ["a", "a_t", "b"])):
            self.checkpoint(dict.fromkeys(names, matrix.astype(dtype)) | {"bias": vector})
            for name in names:
                np.testing.assert_array_equal(self.dequantized(f"m.safetensors:{name}"), matrix)

    def test_codes_without_scales_are_read_only_when_asked(self):
        for name in ("weight", "experts.gate_up_proj", "gate_up_proj", "w13_weight"):
            for dtype in (E4M3, np.uint8, np.int32):
                self.checkpoint({name: np.ones((2, 4, 8), dtype)})
                self.assert_refused(name, f"needs the scale tensor '{name}_scale")
                np.testing.assert_array_equal(self.dequantized("m.safetensors --unscaled"), 1)
        self.checkpoint({"a": fp8(4, 8), "b": fp8(4, 8), "b_scale": ONE})
        self.assert_refused("a", "'a_scale_inv'")
        self.checkpoint(in_layer({"weight": np.ones((4, 8), np.int8), "SCB": np.ones(4, "f4")}))
        self.assert_refused("l.weight", "'l.SCB'", "--unscaled")
        self.checkpoint(in_layer({"weight": np.ones((4, 8), np.float32), "novel": ONE}))
        np.testing.assert_array_equal(self.dequantized("m.safetensors --unscaled"), 1)

    def test_schemes_that_only_look_like_known_ones(self):
        rows, words = np.ones((4, 1), np.float32), np.ones((4, 8), np.int32)
        for name, tensors, named in [
            # BitNet, then Quark's INT4, and a model whose quantisation is only simulated.
            ("weight", {"weight": random_bytes(4, 64), "weight_scale": TWO}, "packed integers"),
            ("weight", {"weight": words, "weight_scale": rows}, "packed integers"),
            ("weight", {"weight": words.astype("f2"), "weight_scale": rows}, "includes already"),
            # Two INT4 in each I8, with a scale for each 128.
            (
                "weight",
                {"weight": np.ones((4, 256), np.int8), "weight_scale_inv": rows.repeat(4, 1)},
                "l.weight_scale_inv' is [4, 4]",
            ),
            # GPTQ and AWQ, compressed-tensors, torchao, and Quanto.
            ("qweight", {"qweight": words, "qzeros": words, "scales": rows}, "'l.qzeros'"),
            ("weight", {"weight_packed": words, "weight_scale": rows}, "packed integers"),
            (
                "_weight_qdata",
                {"_weight_qdata": fp8(4, 8), "_weight_scale": rows},
                "'l._weight_scale'",
            ),
            (
                "weight._data",
                {"weight._data": fp8(4, 8), "weight._scale": rows},
                "'l.weight._scale'",
            ),
        ]:
            self.checkpoint(in_layer(tensors))
            self.assert_refused(f"l.{name}", named, "--unscaled")

    def test_a_layer_is_whole_however_it_is_sharded(self):
        first, second = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
        index = "model.safetensors.index.json"
        strangers = {"b.pre_quant_scale": ONE}
        places = dict.fromkeys(["a.weight", "b.weight", "c.weight"], first)
        weights = dict.fromkeys(places, FP8["weight"])
        scales = {f"{name}_scale": TWO for name in weights}
        places |= dict.fromkeys(scales | strangers, second)
        save_file(weights | {"c.unlisted": ONE}, self.folder / first)
        save_file(scales | strangers, self.folder / second)
        (self.folder / index).write_text(json.dumps({"weight_map": places}))
        for source in (index, first):
            np.testing.assert_array_equal(self.dequantized(f"{source}:a.weight"), FP8_VALUES)
            self.assert_rejected(f"dequantize {source}:b.weight -o d.npy", "'b.pre_quant_scale'")
            self.assert_rejected(f"dequantize {source}:c.weight -o d.npy", "'c.unlisted'")


class Marks(Files):
    def configure(self, settings, name="config.json"):
        # Python writes an infinity, which some models' configurations have, by its name.
        whole = {"limit": float("inf"), "text_config": {"quantization_config": settings}}
        (self.folder / name).write_text(json.dumps(whole if name == "config.json" else settings))

    def test_comfyui_is_read_only_where_it_stores_as_others_do(self):
        for layer, settings, named in [
            (NVFP4, {"format": "nvfp4"}, "nvfp4"),
            (NVFP4, {}, "ComfyUI"),
            (FP8, {"format": "float8_e4m3fn", "convrot": True}, "convrot"),
            (FP8, {"format": "float8_e4m3fn", "novel": 1}, "novel"),
            (FP8, {"format": "float8_e4m3fn", "full_precision_matrix_mult": True}, None),
        ]:
            listed = {"format_version": "1.0", "layers": {"l": settings, "other": {"novel": 1}}}
            for tensors, metadata in [
                ({"comfy_quant": comfy_quant(**settings)}, {}),
                ({}, {"_quantization_metadata": json.dumps(listed)}),
            ]:
                self.checkpoint(in_layer(layer | tensors, "model.l"), **metadata)
                if named:
                    self.assert_refused("model.l.weight", named)
                else:
                    np.testing.assert_array_equal(self.dequantized(), FP8_VALUES)
        self.checkpoint(NVFP4 | {"comfy_quant": np.zeros(4, np.uint8)})
        self.assert_refused("weight", "'comfy_quant'")
        self.checkpoint(in_layer(NVFP4) | {"other.comfy_quant": comfy_quant(format="nvfp4")})
        self.assert_refused("l.weight", "'other.comfy_quant'")

    def test_metadata(self):
        self.checkpoint(NVFP4, author="someone", quantization="modelopt")
        np.testing.assert_array_equal(self.dequantized(), NVFP4_VALUES)
        for key in ("format", "layout", "fp4_order", "quantization_config", "weight"):
            self.checkpoint(NVFP4, **{key: "tiled"})
            self.assert_refused("weight", f'"{key}" = "tiled"')

    def test_a_configuration_must_be_understood_for_quantised_layers_alone(self):
        plain = np.ones((4, 8), np.float32)
        self.checkpoint(in_layer(NVFP4) | {"head.weight": plain})
        weights = {"num_bits": 4, "type": "float", "group_size": 16, "symmetric": True}
        group = {"targets": ["Linear"], "weights": weights, "input_activations": {"any": 1}}
        usual = {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}
        self.configure(usual | {"ignore": ["head"], "transform_config": {}, "novel": None})
        np.testing.assert_array_equal(self.dequantized("m.safetensors:l.weight"), NVFP4_VALUES)
        for settings, named in [
            ({"quant_method": "bitnet", "linear_class": "bitlinear"}, '"bitnet"'),
            ({"transform_config": {"config_groups": {"u": {}}}}, "transform_config"),
            ({"config_groups": {"group_0": {"weights": weights | {"novel": False}}}}, "novel"),
            ({"algo_config": [{"name": "awq"}, {"name": "rotation"}]}, "rotation"),
        ]:
            self.configure(usual | settings)
            self.assert_refused("l.weight", named)
            np.testing.assert_array_equal(self.dequantized("m.safetensors:head.weight"), plain)
        # What `quantize` writes describes itself, whatever lies beside it.
        self.quantized(6 * plain, "--format mxfp4 --name l.weight")
        np.testing.assert_array_equal(self.dequantized("q.safetensors"), 6)
        (self.folder / "config.json").write_text('{"quantization_config": {')
        self.assert_refused("l.weight", "config.json")

    def test_an_asymmetric_scheme_needs_its_zero_point(self):
        self.configure({"config_groups": {"group_0": {"weights": {"symmetric": False}}}})
        self.checkpoint(in_layer(FP8))
        self.assert_refused("l.weight", '"symmetric" = false')
        self.checkpoint(in_layer(FP8 | {"weight_zero_point": np.zeros(1, E4M3)}))
        np.testing.assert_array_equal(self.dequantized(), FP8_VALUES)

    def test_modelopt_s_own_file_has_a_scheme_for_each_layer(self):
        self.checkpoint(in_layer(NVFP4, "a.0") | in_layer(NVFP4, "b.0"))
        layers = {"a.0": {"quant_algo": "NVFP4", "group_size": 16}, "b": {"quant_algo": "W4A8_AWQ"}}
        settings = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
        self.configure(
            {"producer": {"name": "x"}, "quantization": settings}, "hf_quant_config.json"
        )
        np.testing.assert_array_equal(self.dequantized("m.safetensors:a.0.weight"), NVFP4_VALUES)
        self.assert_refused("b.0.weight", "W4A8_AWQ")


class Writing(Files):
    def test_plain_elements_round_as_ml_dtypes_does(self):
        x = (RANDOM.normal(size=(7, 45)) * 2.0 ** RANDOM.integers(-12, 12, (7, 45))).astype("f4")
        for name, dtype in ELEMENTS.items():
            largest = float(ml_dtypes.finfo(dtype).max)
            for flag, source in (("", x.clip(-largest, largest)), ("--no-saturate", x)):
                stored = self.quantized(x, f"--format {name} {flag}")["weight"]
                expected = source.astype(dtype).astype(np.float64)
                np.testing.assert_array_equal(unpacked(stored, dtype, 45), expected, name)
                np.testing.assert_array_equal(self.dequantized("q.safetensors"), expected, name)

    def test_mx_follows_both_rules(self):
        x = RANDOM.normal(size=(2, 5, 77)).astype(np.float32)
        padded = np.pad(abs(x), ((0, 0), (0, 0), (0, 19)))
        largest = padded.reshape(2, 5, 3, 32).max(-1)
        for name, element in [("mxfp8", "e4m3"), ("mxfp6", "e3m2"), ("mxfp4", "e2m1")]:
            dtype = ELEMENTS[element]
            top = np.float32(ml_dtypes.finfo(dtype).max)
            for rule, exponents in (
                ("floor", np.floor(np.log2(largest)) - np.floor(np.log2(top))),
                ("up", np.ceil(np.log2(largest / top))),
            ):
                tensors = self.quantized(x, f"--format {name} --scale-rule {rule}")
                np.testing.assert_array_equal(tensors["weight_scale"], exponents + 127)
                scales = spread(2.0**exponents, 1, 32, x.shape)
                codes = (x / scales).clip(-top, top).astype(dtype).astype(np.float64)
                np.testing.assert_array_equal(unpacked(tensors["weight"], dtype, 77), codes)
                np.testing.assert_array_equal(self.dequantized("q.safetensors"), codes * scales)

    def test_nvfp4_follows_transformer_engine(self):
        x = RANDOM.normal(size=(9, 64)).astype(np.float32)
        tensors = self.quantized(x, "--format nvfp4 --name l.weight")
        gain = np.float32(448 * 6) / abs(x).max()
        scales = (abs(x).reshape(9, 4, 16).max(-1) * (gain * np.float32(1 / 6))).astype(E4M3)
        factors = 1 / (scales.astype(np.float32) * (1 / gain))
        codes = (x * factors.repeat(16, 1)).astype(E2M1)
        self.assertEqual(tensors["l.weight_scale_2"], 1 / gain)
        np.testing.assert_array_equal(tensors["l.weight_scale"], scales)
        np.testing.assert_array_equal(unpacked(tensors["l.weight"], E2M1, 64), codes.astype("f8"))

    def test_the_conventions_need_no_metadata(self):
        x = RANDOM.normal(size=(130, 160)).astype(np.float32)
        for form, names in [
            ("e4m3:128x128", {"weight", "weight_scale_inv"}),
            ("mxfp4", {"weight_blocks", "weight_scales"}),
            ("nvfp4", {"weight", "weight_scale", "weight_scale_2"}),
            ("mxfp8", {"weight", "weight_scale"}),
            ("i8:row", {"weight", "weight_scale"}),
        ]:
            tensors = self.quantized(x, f"--format {form}")
            self.assertEqual(set(tensors), names)
            self.checkpoint(tensors)
            np.testing.assert_array_equal(self.dequantized(), self.dequantized("q.safetensors"))

    def test_any_format_is_multiplied_as_if_named(self):
        x = RANDOM.normal(size=(6, 50))
        for form in ["i4:2x7", "e2m3:1x16:ue5m3", "mxint8", "tf32", "bf16:row", "b1", "pm1", "f64"]:
            self.quantized(x.T, f"--format {form} --transpose")
            self.save(x=x)
            named = self.product(f"x.npy x.npy --transpose-b --a-format {form} --b-format {form}")
            stored = self.product("q.safetensors q.safetensors --transpose-b")
            np.testing.assert_array_equal(stored, named, form)

    def test_any_name_is_read_back(self):
        x = np.float32([[6, -3] * 16])
        for name in ("h.blocks", "w_packed", "l.qweight"):
            for form in ("nvfp4", "mxfp4", "i8"):
                self.quantized(x, f"--format {form} --name {name}")
                np.testing.assert_allclose(self.dequantized("q.safetensors"), x, rtol=1e-6)

    def test_a_rotation_travels_with_the_file(self):
        x = RANDOM.normal(size=(8, 100)).astype(np.float32)
        self.quantized(x, "--format f32 --hadamard 32 --hadamard-seed 7")
        np.testing.assert_allclose(self.dequantized("q.safetensors"), x, atol=1e-6)
        d = self.product("q.safetensors q.safetensors --transpose-b")
        np.testing.assert_allclose(d, x @ x.T, atol=1e-4)
        self.assert_rejected("gemm q.safetensors x.npy --transpose-b -o d.npy", "one rotation")

    def test_statistics_and_bad_input(self):
        self.save(x=np.float32([[7.5, 0.1, 3, 0]]))
        report = self.json_of("quantize x.npy -o q.safetensors --format mxfp4")
        self.assertEqual((report["clipped"], report["zeroed"]), (1, 1))
        self.assertAlmostEqual(report["relative_error"], np.sqrt(2.26 / 65.26))
        for flags, words in [
            ("-o d.npy --format mxfp4", "must be a .safetensors"),
            ("-o q.safetensors --format mxfp5", "unknown format"),
            ("-o q.safetensors --format c32", "complex"),
            ("-o q.safetensors --format mxfp4 --hadamard 24", "power of two"),
            ("-o q.safetensors --format mxfp4 --scale-rule ceil", "floor or up"),
        ]:
            self.assert_rejected(f"quantize x.npy {flags}", words)


class Formats(CommandTest):
    def test_each_format_shows_what_it_stores(self):
        for value in (0.0317, -5.3):
            rows = {row["name"]: row for row in self.json_of(f"formats {value}")["formats"]}
            for name, dtype in ELEMENTS.items():
                stored = np.array(value, dtype)
                self.assertEqual(rows[name]["code"], stored.view(np.uint8))
                self.assertEqual(rows[name]["stored"], float(stored))
                self.assertEqual(rows[name]["error"], float(stored) - value)
                self.assertEqual(rows[name]["largest"], float(ml_dtypes.finfo(dtype).max))
        self.assertEqual(rows["e2m1"]["bits"], "1 11 1")
        self.assertIn("nvfp4", self.run_command("formats").stdout)
        self.assertIn("0 0010 000", self.run_command("formats 0.0317").stdout)
        self.assert_rejected("formats 1,5", "not a number")


class Example(Files):
    def test_a_layer_runs_in_every_format(self):
        sys.path.append(str(Path(__file__).parents[2] / "examples"))
        import gpt2_layer

        x, weight = gpt2_layer.with_outliers(1)[:64], gpt2_layer.with_outliers(2)[:32]
        layer = gpt2_layer.Layer(self.command, self.folder, x, weight)
        errors = {form: layer.error(form) for form in gpt2_layer.FORMATS}
        self.assertLess(errors["bf16"], errors["mxfp8"])
        self.assertLess(errors["mxfp8"], errors["mxfp4"])
        self.assertLess(max(errors.values()), 0.25)
        self.assertGreater(float(layer.speed("mxfp4").split()[0]), 0)


if __name__ == "__main__":
    unittest.main()
