from faqserve_client.cli import main

main()
