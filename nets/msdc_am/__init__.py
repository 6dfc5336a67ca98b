"""MSDC-AM U-Net, from "Multi-Level Supervised Network with Attention Mechanism for Lung Segmentation"."""
