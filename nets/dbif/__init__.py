"""DBIF-AUNet, from "A Semantic Segmentation Algorithm for Pleural Effusion Based on DBIF-AUNet"."""
