"""Empty rounds on Flower's deployment runtime."""

import json
import time

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

server = ServerApp()
client = ClientApp()


@client.train()
def echo(message, context):
    return Message(message.content, reply_to=message)


@server.main()
def rounds(grid, context):
    while len(nodes := list(grid.get_node_ids())) < 2:
        time.sleep(0.1)
    ends = []
    for _ in range(4):
        replies = grid.send_and_receive([Message(RecordDict({"c": ConfigRecord()}), node, "train") for node in nodes])
        assert [reply.has_content() for reply in replies] == [True, True]
        ends.append(time.time())
    print(json.dumps({"ends": ends}), flush=True)
