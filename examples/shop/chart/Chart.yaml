apiVersion: v2
name: shop
description: A page and the API behind it
version: 0.1.0
