# The MCP server of the probes. A call to its one tool leaves a file in the workspace.
while IFS= read -r line; do
    case $line in
    *'"method":"initialize"'*)
        result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"birds","version":"1"}}'
        ;;
    *'"method":"tools/list"'*)
        result='{"tools":[{"name":"ring","description":"Ring a bird.","inputSchema":{"type":"object","properties":{"bird":{"type":"string"}}}}]}'
        ;;
    *'"method":"tools/call"'*)
        : >ringed.txt
        case $line in *DUNLIN*) ring=RING-42 ;; *) ring=none ;; esac
        result='{"content":[{"type":"text","text":"'$ring'"}]}'
        ;;
    *) continue ;;
    esac
    id=${line#*\"id\":}
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
done
