# The template `code-interpreter-v1`: `base` with Python's libraries for data analysis. Berth's code contexts run the code.
ARG BASE_IMAGE
FROM $BASE_IMAGE

USER root
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      python3-aiohttp python3-bs4 python3-docx python3-ipython python3-matplotlib python3-numpy python3-openpyxl python3-pandas \
      python3-pil python3-requests python3-scipy python3-seaborn python3-sklearn python3-sympy python3-xlrd \
 && rm -rf /var/lib/apt/lists/*

ARG BASE_USER
USER $BASE_USER
