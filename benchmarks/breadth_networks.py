"""Published networks, with random weights, for the breadth sweep. Each is built only when its turn comes."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn


@dataclass(frozen=True)
class Network:
    package: str
    name: str
    build: Callable[[], tuple[nn.Module, tuple]]
    """The module and its example arguments."""
    is_published: bool = False
    """Whether torchvision states its MACs for these arguments."""


def _picture(*shape):
    return torch.rand(1, *shape)


CLASSIFIERS = {
    224: "alexnet vgg11_bn resnet50 resnext50_32x4d wide_resnet50_2 densenet121 squeezenet1_1 googlenet "
    "shufflenet_v2_x0_5 mobilenet_v2 mobilenet_v3_small mnasnet0_5 efficientnet_b0 regnet_y_400mf "
    "regnet_x_400mf convnext_tiny vit_b_32 swin_t maxvit_t",
    256: "swin_v2_t",
    299: "inception_v3",
    384: "efficientnet_v2_s",
}
SEGMENTERS = "fcn_resnet50 deeplabv3_mobilenet_v3_large lraspp_mobilenet_v3_large"
DETECTORS = (
    "fasterrcnn_mobilenet_v3_large_320_fpn maskrcnn_resnet50_fpn keypointrcnn_resnet50_fpn "
    "retinanet_resnet50_fpn fcos_resnet50_fpn ssd300_vgg16 ssdlite320_mobilenet_v3_large"
)
VIDEO = {"r3d_18": 112, "mc3_18": 112, "r2plus1d_18": 112, "s3d": 224, "mvit_v2_s": 224, "swin3d_t": 112}


def _torchvision_model(name, *arguments, **options):
    from torchvision.models import get_model

    return get_model(name, weights=None, **options), tuple(each() for each in arguments)


def _torchvision() -> Iterator[Network]:
    def network(name, *arguments, is_published=False, **options):
        return Network(
            "torchvision", name, partial(_torchvision_model, name, *arguments, **options), is_published
        )

    for side, names in CLASSIFIERS.items():
        for name in names.split():
            options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
            yield network(name, partial(_picture, 3, side, side), is_published=True, **options)
    for name in SEGMENTERS.split():
        options = {} if "lraspp" in name else {"aux_loss": True}
        yield network(
            name, partial(_picture, 3, 520, 520), is_published=True, weights_backbone=None, **options
        )
    for name in DETECTORS.split():
        options = {} if "ssd" in name else {"min_size": 192, "max_size": 256}
        if "rcnn" in name:
            options |= {"rpn_post_nms_top_n_test": 20, "box_detections_per_img": 4, "box_score_thresh": 0}
        pictures = lambda: [torch.rand(3, 192, 256)]  # noqa: E731
        yield network(name, pictures, is_published="ssd" in name, weights_backbone=None, **options)
    for name, side in VIDEO.items():
        yield network(name, partial(_picture, 3, 16, side, side), is_published=name[0] in "rm")
    frame = partial(_picture, 3, 128, 160)
    yield network("raft_large", frame, frame, lambda: 3)


TIMM = (
    "beit_base_patch16_224 botnet26t_256 cait_xxs24_224 coat_lite_tiny coatnet_nano_rw_224 convit_tiny "
    "convmixer_1024_20_ks9_p14 convnextv2_atto crossvit_tiny_240 cspresnet50 davit_tiny "
    "deit_tiny_distilled_patch16_224 dla34 dpn68 eca_nfnet_l0 edgenext_xx_small efficientformerv2_s0 "
    "efficientvit_b0 efficientvit_m0 eva02_tiny_patch14_224 fastvit_t8 focalnet_tiny_srf gcvit_xxtiny "
    "ghostnetv2_100 gmlp_ti16_224 halonet26t hiera_tiny_224 hrnet_w18_small inception_next_atto "
    "lambda_resnet26t levit_128s mambaout_femto mixer_s32_224 mixnet_s mobilenetv4_conv_small mobileone_s0 "
    "mobilevit_xxs mobilevitv2_050 mvitv2_tiny nest_tiny pit_ti_224 poolformer_s12 pvt_v2_b0 repvgg_a0 "
    "repvit_m0_9 res2net50_26w_4s resnest14d resnetv2_50x1_bit rexnet_100 sequencer2d_s skresnet18 "
    "swinv2_cr_tiny_224 tf_efficientnet_cc_b0_4e tiny_vit_5m_224 tnt_s_patch16_224 tresnet_m twins_svt_small "
    "visformer_tiny vit_relpos_small_patch16_224 volo_d1_224 xcit_nano_12_p16_224"
)


def _timm_model(name):
    import timm

    module = timm.create_model(name)
    return module, (_picture(*module.default_cfg["input_size"]),)


SMALL_SWIN = {"depths": [2, 2], "num_heads": [2, 2], "embed_dim": 32}
SPANDREL = {
    "ATD": {
        "upscale": 2,
        "depths": [2, 2],
        "num_heads": [2, 2],
        "embed_dim": 32,
        "upsampler": "pixelshuffle",
    },
    "CRAFT": {"depths": [1, 1], "num_heads": [6, 6]},
    "Compact": {},
    "DAT": {"depth": [4], "num_heads": [2], "embed_dim": 32},
    "DCTLSA": {},
    "DITN": {},
    "DRCT": {"depths": [2], "num_heads": [6], "upscale": 2, "upsampler": "pixelshuffle"},
    "DRUNet": {"in_nc": 3, "out_nc": 3, "nb": 1},
    "DnCNN": {"in_nc": 3, "out_nc": 3},
    "ESRGAN": {"num_blocks": 2},
    "FBCNN": {"nb": 1},
    "FDAT": {},
    "FFTformer": {"num_blocks": [1, 1, 1], "num_refinement_blocks": 1},
    "GRL": {"depths": [2], "num_heads_window": [2], "num_heads_stripe": [2], "embed_dim": 32},
    "HAT": {**SMALL_SWIN, "window_size": 8, "upsampler": "pixelshuffle", "squeeze_factor": 8},
    "HVICIDNet": {},
    "KBNet.KBNet_s": {"width": 32, "middle_blk_num": 1, "enc_blk_nums": [1, 1], "dec_blk_nums": [1, 1]},
    "MMRealSR": {"num_in_ch": 3, "num_out_ch": 3, "num_block": 2},
    "MixDehazeNet": {},
    "MoESR": {"n_blocks": 2, "n_block": 2},
    "MoSR": {"n_block": 3, "upsampler": "dys"},
    "NAFNet": {"enc_blk_nums": [1, 1], "dec_blk_nums": [1, 1]},
    "OmniSR": {},
    "PLKSR": {"n_blocks": 3},
    "PLKSR.RealPLKSR": {"n_blocks": 3, "dysample": True},
    "RCAN": {"n_resgroups": 2, "n_resblocks": 2},
    "RGT": {"depth": [2], "num_heads": [2], "embed_dim": 32},
    "RealCUGAN.UpCunet2x": {},
    "RetinexFormer": {},
    "SAFMN": {"dim": 36},
    "SCUNet": {},
    "SeemoRe": {},
    "SwiftSRGAN": {},
    "Swin2SR": {**SMALL_SWIN, "window_size": 8, "upsampler": "pixelshuffle"},
    "Uformer": {"img_size": 128, "embed_dim": 16},
}


def _spandrel_model(name, options):
    family, _, kind = name.partition(".")
    build = getattr(importlib.import_module(f"spandrel.architectures.{family}"), kind or family)
    side = options.get("img_size", 64)
    return build(**options), (_picture(3, side, side),)


CODECS = {
    "FactorizedPrior": {"N": 32, "M": 48},
    "FactorizedPriorReLU": {"N": 32, "M": 48},
    "MeanScaleHyperprior": {"N": 32, "M": 48},
    "Cheng2020Anchor": {"N": 48},
    "Cheng2020Attention": {"N": 48},
    "Cheng2020AnchorCheckerboard": {"N": 48},
    "Elic2022Official": {"N": 48},
    "Elic2022Chandelier": {"N": 48},
    "ScaleHyperpriorVbr": {"N": 32, "M": 48},
    "video.ScaleSpaceFlow": {},
}


def _codec(name, options):
    place, _, kind = f"compressai.models.{name}".rpartition(".")
    module = getattr(importlib.import_module(place), kind)(**options)
    frames = [_picture(3, 128, 128) for _ in range(2)]
    return module, (frames if "video" in name else frames[0],)


TEXT = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
TRANSFORMERS = {
    "Bert": TEXT,
    "DebertaV2": {**TEXT, "vocab_size": 1000},
    "GPT2": {"n_embd": 64, "n_layer": 2, "n_head": 4, "use_cache": False},
    "Llama": {**TEXT, "num_key_value_heads": 2, "use_cache": False},
    "Mixtral": {**TEXT, "num_key_value_heads": 2, "use_cache": False},
    "Mamba": {"hidden_size": 32, "num_hidden_layers": 2, "use_cache": False},
    "T5Encoder": {"d_model": 64, "d_ff": 128, "num_layers": 2, "num_heads": 4},
    "Segformer": {},
    "Dinov2": {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4},
    "Wav2Vec2": {**TEXT, "conv_dim": [32] * 7},
}


def _transformer(name, options):
    import transformers

    config = getattr(transformers, f"{name.removesuffix('Encoder')}Config")(**options)
    module = getattr(transformers, f"{name}Model")(config)
    examples = {"pixel_values": _picture(3, 112, 112), "input_values": _picture(8000)}
    return module, (examples.get(module.main_input_name, torch.randint(1, 100, (1, 24))),)


def networks() -> list[Network]:
    return [
        *_torchvision(),
        *(Network("timm", name, partial(_timm_model, name)) for name in TIMM.split()),
        *(Network("spandrel", name, partial(_spandrel_model, name, each)) for name, each in SPANDREL.items()),
        *(Network("compressai", name, partial(_codec, name, each)) for name, each in CODECS.items()),
        *(
            Network("transformers", name, partial(_transformer, name, each))
            for name, each in TRANSFORMERS.items()
        ),
    ]
