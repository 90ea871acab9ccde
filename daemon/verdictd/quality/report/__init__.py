"""This part writes a period's quality as files, for people who never open Grafana."""
