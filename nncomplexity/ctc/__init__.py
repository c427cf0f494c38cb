"""The results half of JVET's common test conditions: logs, BD-rate, PSNR and MS-SSIM."""
